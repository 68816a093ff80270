"""Where does a family end?"""
